name: engine

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 * * * *"
  workflow_dispatch:

permissions:
  contents: read

# Add a secret here for each `env.NAME` of the manifests. Pull requests can read them, so give
# those read-only accounts.
env:
  ENGINE_GIT: ${{ vars.ENGINE_GIT }}

jobs:
  plan:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/cache@v4
        with:
          path: ~/.cargo/bin/engine
          key: engine-${{ hashFiles('schemas/manifest.json') }}
      - run: command -v engine || cargo install --locked --git "$ENGINE_GIT" engine
      - run: engine validate manifests
      - run: engine plan manifests --changed-since "origin/$GITHUB_BASE_REF" --format markdown > plan.md
      - if: ${{ !cancelled() && hashFiles('plan.md') != '' }}
        run: gh pr comment "$NUMBER" --body-file plan.md
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}

  apply:
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-latest
    concurrency: engine-apply
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: ~/.cargo/bin/engine
          key: engine-${{ hashFiles('schemas/manifest.json') }}
      - run: command -v engine || cargo install --locked --git "$ENGINE_GIT" engine
      # A re-run keeps its id, so the jobs that have committed are not run again.
      - run: engine apply manifests --run-id "github-$GITHUB_RUN_ID" --report report.html
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: report-${{ github.run_attempt }}
          path: report.html
