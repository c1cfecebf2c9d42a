format: jb-book
root: book/index
parts:
  - caption: The problem and two methods
    chapters:
      - file: book/problem
      - file: book/methods
      - file: book/chapters/pictures
      - file: book/chapters/geometry
      - file: book/chapters/objective
      - file: book/chapters/data
  - caption: HARP's evidence
    chapters:
      - file: book/chapters/fragmentation
      - file: book/chapters/transfer
      - file: book/chapters/probes
      - file: book/chapters/curvature
      - file: book/chapters/collapse
      - file: book/chapters/posthoc
      - file: book/chapters/siglip
  - caption: Controls that the paper lacks
    chapters:
      - file: book/chapters/controls
      - file: book/chapters/positive
      - file: book/chapters/readings
      - file: book/chapters/factorial
      - file: book/chapters/negation
      - file: book/chapters/planted
  - caption: HCEP's evidence
    chapters:
      - file: book/chapters/synsets
      - file: book/chapters/recovery
      - file: book/chapters/tradeoff
      - file: book/chapters/together
  - caption: What holds
    chapters:
      - file: book/chapters/claims
  - caption: What we add
    chapters:
      - file: book/chapters/audit
      - file: book/chapters/anchored
      - file: book/chapters/classifier
      - file: book/chapters/extend
  - caption: Manual
    chapters:
      - file: book/quickstart
      - file: book/tutorial
      - file: book/install
      - file: book/running
      - file: book/training
      - file: book/extending
      - file: book/sharing
      - file: book/downloads
      - file: book/reports
      - file: book/encoding
      - file: book/auditing
      - file: book/explaining
      - file: book/cluster
      - file: book/commands
      - file: book/formats
      - file: book/limits
      - file: book/api
  - caption: For reviewers
    chapters:
      - file: book/map
      - file: book/choices
      - file: book/chapters/ontology
      - file: book/checks
      - file: book/speed
      - file: book/data-card
  - caption: Reference
    chapters:
      - file: book/glossary
      - file: book/references
