# Runs every check, and publishes the book that they built from main.
# Once, in the repository's settings: Pages > Source > GitHub Actions.
name: Test and publish

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions: {}

# Runs on main queue up, so that an older book never replaces a newer one.
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6.0.2
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6.2.0
        with:
          python-version: "3.11"
      - name: Find the runner's Chromium, without which the browser tests are skipped
        run: |
          chromium --version
          echo "HARP_CHROMIUM=$(command -v chromium)" >> "$GITHUB_ENV"
      - name: Install TeX, without which the LaTeX test is skipped
        run: sudo apt-get update && sudo apt-get install -y --no-install-recommends texlive-latex-recommended
      - run: make test
      - run: make test-peers
      - run: make verify
      # Pages serves an artifact as it is, without Jekyll, so _static needs no .nojekyll.
      - uses: actions/upload-pages-artifact@v5.0.0
        with:
          path: _build/html

  publish:
    if: github.ref == 'refs/heads/main' && github.event_name != 'pull_request'
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - id: pages
        uses: actions/deploy-pages@v5.0.0
