//! A notebook, with a tool of each side-effect class to try the gateway on.
//!
//! The example installation pins these definitions, so publish again there after changing one.

mod book;

use std::{path::Path, sync::Arc};

use book::{Book, MAX_NOTE_CHARS, NoteError};
use rmcp::{
    Json, ServerHandler,
    handler::server::wrapper::Parameters,
    schemars::{self, JsonSchema},
    tool, tool_handler, tool_router,
};
use serde::{Deserialize, Serialize};

const MAX_TITLE_CHARS: usize = 200;
const MAX_TITLES: u32 = 100;

pub struct Notes(Arc<Book>);

impl Notes {
    pub fn open(file: &Path) -> Result<Self, book::OpenError> {
        Ok(Self(Arc::new(Book::open(file)?)))
    }
}

#[tool_router]
impl Notes {
    #[tool(
        description = "Lists the titles of the notes that contain some text, in alphabetical order. \
            Do not use when you already know the title: read that note instead.",
        annotations(read_only_hint = true, open_world_hint = false)
    )]
    async fn search(&self, Parameters(Search { query }): Parameters<Search>) -> Result<Json<Found>, String> {
        let mut titles = self.with_book(move |book| book.search(&query, MAX_TITLES + 1)).await?;
        let more = titles.len() > MAX_TITLES as usize;
        titles.truncate(MAX_TITLES as usize);
        Ok(Json(Found { titles, more }))
    }

    #[tool(
        description = "Returns the whole text of one note. Do not use when you are unsure of the title: \
            search first.",
        annotations(read_only_hint = true, open_world_hint = false)
    )]
    async fn read(&self, Parameters(Named { title }): Parameters<Named>) -> Result<String, String> {
        self.with_book(move |book| book.read(&title.0)).await
    }

    #[tool(
        description = "Creates a note, or replaces the whole text of the note with that title. \
            Do not use when the existing text should stay: append instead.",
        annotations(
            read_only_hint = false,
            destructive_hint = false,
            idempotent_hint = true,
            open_world_hint = false
        )
    )]
    async fn save(&self, Parameters(Note { title, text }): Parameters<Note>) -> Result<String, String> {
        self.with_book(move |book| book.write(&title.0, |_| text)).await.map(|()| "Saved.".into())
    }

    #[tool(
        description = "Adds text on a new line at the end of a note, creating the note if need be. Each call \
            adds another line. Do not use when correcting earlier text: save the whole note instead.",
        annotations(
            read_only_hint = false,
            destructive_hint = false,
            idempotent_hint = false,
            open_world_hint = false
        )
    )]
    async fn append(&self, Parameters(Note { title, text }): Parameters<Note>) -> Result<String, String> {
        let extend = move |old: Option<String>| old.map(|old| old + "\n").unwrap_or_default() + &text;
        self.with_book(move |book| book.write(&title.0, extend)).await.map(|()| "Appended.".into())
    }

    #[tool(
        description = "Deletes a note for good; it cannot be restored. Do not use when only part of the note \
            should go: save the shorter text instead.",
        annotations(
            read_only_hint = false,
            destructive_hint = true,
            idempotent_hint = false,
            open_world_hint = false
        )
    )]
    async fn delete(&self, Parameters(Named { title }): Parameters<Named>) -> Result<String, String> {
        self.with_book(move |book| book.delete(&title.0)).await.map(|()| "Deleted.".into())
    }

    /// Off the protocol's thread, since another process may hold the file.
    async fn with_book<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Book) -> Result<T, NoteError> + Send + 'static,
    ) -> Result<T, String> {
        let book = Arc::clone(&self.0);
        let done = tokio::task::spawn_blocking(move || work(&book)).await;
        done.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
    }
}

#[tool_handler(name = "pinwall-notes")]
impl ServerHandler for Notes {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Search {
    /// Text to look for in titles and bodies. Leave it out to list every note.
    #[serde(default)]
    #[schemars(length(max = MAX_TITLE_CHARS))]
    query: String,
}

#[derive(Serialize, JsonSchema)]
struct Found {
    /// The first 100 matches.
    titles: Vec<String>,
    /// Whether more notes matched than are listed.
    more: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Named {
    title: Title,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Note {
    title: Title,
    /// Plain text.
    #[schemars(length(max = MAX_NOTE_CHARS))]
    text: String,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Title(String);

impl TryFrom<String> for Title {
    type Error = String;

    fn try_from(title: String) -> Result<Self, String> {
        match title.chars().count() {
            1..=MAX_TITLE_CHARS => Ok(Self(title)),
            _ => Err(format!("a title has 1 to {MAX_TITLE_CHARS} characters")),
        }
    }
}

impl JsonSchema for Title {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Title".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "description": "The note's exact title.",
            "type": "string",
            "minLength": 1,
            "maxLength": MAX_TITLE_CHARS,
        })
    }
}
