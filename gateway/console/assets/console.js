// Keeps the session's key, which only this origin can read, and puts it in each form that decides.

const KEY = "pinwall-key";

const welcome = document.querySelector("a[data-key]");
if (welcome) {
  localStorage.setItem(KEY, welcome.dataset.key);
  location.replace(welcome.href);
}

// By the second click of a double click, another button may be in the place of the first.
document.addEventListener("click", (click) => {
  if (click.detail > 1 && click.target.closest("form[method=post] button")) {
    click.preventDefault();
  }
});

document.addEventListener("submit", ({ target: form }) => {
  const field = form.elements.namedItem("key");
  if (field) {
    field.value = localStorage.getItem(KEY) ?? "";
  }
});

for (const button of document.querySelectorAll("button[data-copy]")) {
  button.hidden = !navigator.clipboard;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(button.previousElementSibling.textContent);
    button.textContent = "Copied";
  });
}
