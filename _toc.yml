format: jb-book
root: book/index
parts:
  - caption: HARP's evidence
    chapters:
      - file: book/chapters/fragmentation
  - caption: Data and method
    chapters:
      - file: book/chapters/data
      - file: book/chapters/geometry
      - file: book/chapters/ontology
      - file: book/chapters/objective
      - file: book/choices
  - caption: Manual
    chapters:
      - file: book/running
      - file: book/formats
      - file: book/checks
      - file: book/data-card
