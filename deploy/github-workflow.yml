# A GitHub Actions workflow for the repository that holds your pinwall.toml, policies/ and pins/.
# Copy it to .github/workflows/pinwall.yml, and set these repository variables:
#
#   PINWALL_REPOSITORY  the git URL that you build pinwall from
#   PINWALL_REVISION    the commit of it that your gateways run
#
# Then make the `check` job a required status check. To have it run on upgrades too, put the token of an
# app or account that may push and open pull requests in the secret PINWALL_PULL_REQUEST_TOKEN.
name: pinwall

on:
  pull_request:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  PINWALL_DIR: "." # the installation's folder in this repository

jobs:
  # Offline, so it needs none of the upstreams' secrets.
  check:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2 # the merge commit, and the base branch as its first parent
          persist-credentials: false
      - &restore
        id: cache
        uses: actions/cache/restore@v4
        with: &binary
          path: ~/.cargo/bin/pinwall
          key: pinwall-${{ runner.os }}-${{ vars.PINWALL_REVISION }}
      - &install
        if: steps.cache.outputs.cache-hit != 'true'
        env:
          REPOSITORY: ${{ vars.PINWALL_REPOSITORY }}
          REVISION: ${{ vars.PINWALL_REVISION }}
        run: cargo install --locked --profile quick --git "$REPOSITORY" --rev "$REVISION" pinwall
      # Saved now, before any vendor's code has run on this machine.
      - &save
        if: steps.cache.outputs.cache-hit != 'true'
        uses: actions/cache/save@v4
        with: *binary
      - name: Check the pins and policies
        run: pinwall check --base HEAD^1
      # To have the report say whose calls would be refused or held, copy the last week of the audit log to
      # $RUNNER_TEMP/audit here. The report then names callers and people, but shows no argument's value.
      - name: Report what changes
        if: ${{ !cancelled() }}
        run: |
          log=()
          [ ! -e "$RUNNER_TEMP/audit" ] || log=(--log "$RUNNER_TEMP/audit")
          # Exit 1 only means that there are differences.
          pinwall diff --base HEAD^1 "${log[@]}" --format markdown > "$RUNNER_TEMP/report.md" || [ $? -eq 1 ]
          pinwall diff --base HEAD^1 "${log[@]}" --format html > "$RUNNER_TEMP/report.html" || [ $? -eq 1 ]
      - &upload
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: pinwall-report
          path: ${{ runner.temp }}/report.*

  # The only job that may write, and it runs nothing from the pull request. A fork's token cannot comment.
  comment:
    needs: check
    if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: pinwall-report
      - name: Comment on the pull request
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
          # All workflows comment as one bot, so this line tells ours from theirs.
          MARK: "<!-- pinwall report for ${{ env.PINWALL_DIR }} -->"
          RUN: ${{ github.server_url }}/${{ github.repository }}/actions/runs/${{ github.run_id }}
        run: |
          [ -s report.md ] || exit 0
          {
            printf '%s\n\n' "$MARK"
            # A comment holds 65,536 characters, so a longer report ends after the last item that fits.
            if [ "$(wc -c < report.md)" -le 60000 ]; then
              cat report.md
            else
              last=$(head -c 60000 report.md | grep -anx '</details>' | tail -n 1 | cut -d: -f1)
              head -n "${last:-3}" report.md
              printf '\n**This comment is cut short.**\n'
            fi
            printf '\nThe whole report is the artifact of [this run](%s).\n' "$RUN"
          } > comment.md
          issues="repos/$GITHUB_REPOSITORY/issues"
          ours='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARK))) | .id'
          gh api --paginate "$issues/$NUMBER/comments" --jq "$ours" > earlier
          if [ -s earlier ]; then
            gh api --silent --method PATCH "$issues/comments/$(tail -n 1 earlier)" --field body=@comment.md
          else
            gh api --silent "$issues/$NUMBER/comments" --field body=@comment.md
          fi

  # Fails when a vendor has changed or removed something that is pinned. Items that you never pinned
  # are in the report, and do not fail it.
  drift:
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - *restore
      - *install
      - *save
      # Install what your stdio upstreams need here, and pass each variable that pinwall.toml names:
      #   env:
      #     PAY_TOKEN: ${{ secrets.PAY_TOKEN }}
      - name: Fetch
        run: pinwall fetch
      - name: Compare with the pins
        if: ${{ !cancelled() }}
        run: |
          pinwall diff --format html > "$RUNNER_TEMP/report.html" || [ $? -eq 1 ]
          pinwall diff --format json > "$RUNNER_TEMP/report.json" || [ $? -eq 1 ]
          jq -e 'all(.changes[]; .status == "new")' "$RUNNER_TEMP/report.json"
      - *upload

  # The upstreams whose code is pinned.
  vendors:
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 5
    outputs:
      names: ${{ steps.list.outputs.names }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: list
        run: |
          names=$(find "$PINWALL_DIR/pins" -name _.code.json -exec cat {} + |
            jq -cs 'map(select(any(.versions[]; .retired == null)) | .item | split("/")[0])')
          echo "names=$names" >> "$GITHUB_OUTPUT"

  # Runs code that nobody has reviewed, so it cannot write to the repository, and hands on only the fetch.
  upgrade:
    needs: vendors
    if: needs.vendors.outputs.names != '[]'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy: &each-vendor
      fail-fast: false
      matrix:
        upstream: ${{ fromJSON(needs.vendors.outputs.names) }}
    env:
      UPSTREAM: ${{ matrix.upstream }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - *restore
      - *install
      - *save
      # Install Node or uv here. A placeholder does for a secret that a server needs only in calls.
      - name: Fetch from the newest release
        run: pinwall fetch --upgrade "$UPSTREAM" || [ $? -eq 1 ]
      - uses: actions/upload-artifact@v4
        with:
          name: fetched-${{ matrix.upstream }}
          path: ${{ env.PINWALL_DIR }}/.pinwall/fetched

  # One pull request for each vendor's upgrade, with its code and its changed definitions. It runs none of that
  # code. It fails where `publish` needs a reviewer's decision, such as `--accept` or `--break-callers`.
  # A definition with flagged text is left out, so its tool is withheld until someone runs `pinwall review`.
  propose:
    needs: [vendors, upgrade]
    if: ${{ !cancelled() && needs.upgrade.result != 'skipped' }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy: *each-vendor
    permissions:
      contents: write
      pull-requests: write
    env:
      UPSTREAM: ${{ matrix.upstream }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - *restore
      - *install
      - uses: actions/download-artifact@v5
        with:
          name: fetched-${{ matrix.upstream }}
          path: ${{ runner.temp }}/state/fetched
      - name: Open a pull request
        env:
          # A pull request that is opened with the workflow's own token starts no checks.
          GH_TOKEN: ${{ secrets.PINWALL_PULL_REQUEST_TOKEN || github.token }}
          PINWALL_STATE_DIR: ${{ runner.temp }}/state
        run: |
          pinwall diff "$UPSTREAM/code:" --format json > "$RUNNER_TEMP/code.json" || [ $? -eq 1 ]
          jq -e 'any(.changes[]; .status == "changed")' "$RUNNER_TEMP/code.json" || exit 0
          branch="pinwall/upgrade-$UPSTREAM"
          # One that is under review is left as it is.
          [ "$(gh pr list --head "$branch" --json number --jq length)" -eq 0 ] || exit 0
          pinwall diff "$UPSTREAM/*" --format markdown > "$RUNNER_TEMP/report.md" || [ $? -eq 1 ]
          pinwall publish "$UPSTREAM/*" --changed --reviewer "the approvers of $branch"
          git switch -c "$branch"
          git add "$PINWALL_DIR/pins"
          git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit -m "Upgrade $UPSTREAM"
          gh auth setup-git
          git push --force origin "$branch"
          head -c 60000 "$RUNNER_TEMP/report.md" | gh pr create --title "Upgrade $UPSTREAM" --body-file -
