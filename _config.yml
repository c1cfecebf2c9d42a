# Jupyter Book 1. Build with `harp reproduce`, which also runs the chapters.
title: harp-core
author: ""
copyright: ""
exclude_patterns: [".*", "_build*", "book/results", "book/_static", "harp_*"]

execute:
  execute_notebooks: "off" # papermill is the only executor, so a failed cell cannot pass as a warning

parse:
  myst_enable_extensions: [amsmath, colon_fence, deflist, dollarmath, substitution]

sphinx:
  local_extensions: {source_links: harp_tools/book, navigation: harp_tools/book, cards: harp_tools/book}
  config:
    # Jupyter Book's own list, less Thebe (which names an outside script), plus the API's.
    extensions:
      - sphinx_togglebutton
      - sphinx_copybutton
      - myst_nb
      - jupyter_book
      - sphinx_comments
      - sphinx_external_toc
      - sphinx_design
      - sphinx_book_theme
      - sphinx.ext.autodoc
      - sphinx.ext.autosummary
      - sphinxcontrib.bibtex
      - source_links
      - navigation
      - cards
    project: harp-core
    include_patterns: ["book/**"]
    myst_heading_anchors: 3
    nb_render_markdown_format: myst # prose with computed numbers is a Markdown output
    nb_merge_streams: true
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    mathjax_path: mathjax/tex-svg.js # shipped, so that equations render offline
    html_static_path: [book/_static]
    html_css_files: [harp.css]
    html_js_files: [harp.js]
    html_use_index: false # its entries serve search alone
    copybutton_exclude: .linenos, .gp # a copied command has no prompt
    bibtex_bibfiles: [book/references.bib]
    bibtex_default_style: plain
    bibtex_reference_style: author_year
    autosummary_generate: false
    html_show_copyright: false
    html_context: {default_mode: auto} # follow the reader's light or dark setting
    html_theme_options:
      home_page_in_toc: true
      navbar_persistent: [] # the theme would add a second search box
      secondary_sidebar_items: [] # the tables need the width
      footer_content_items: []
      use_fullscreen_button: false
    autodoc_member_order: bysource
    autodoc_default_options:
      members: true
      # scikit-learn adds these to an estimator.
      exclude-members: set_fit_request, set_score_request, set_predict_request, set_transform_request
    default_role: literal # as `backticks` mean in Markdown
    add_module_names: false
    toc_object_entries: false
    python_use_unqualified_type_names: true
    # Other libraries' types could only be linked with inventories from the network.
    nitpick_ignore_regex:
      - ["py:(class|data|obj|exc)", "(?!harp_).*"]
      # Private types in the signatures of what users receive, and never construct.
      - ["py:class", 'harp_.*\.(Model|DenseCode|SparseCode|Rows|Run|ScoredRows|Sample|Roster)']
