format: jb-book
root: book/index
parts:
  - caption: The methods
    chapters:
      - file: book/introduction
      - file: book/chapters/pictures
      - file: book/chapters/geometry
      - file: book/chapters/objective
      - file: book/chapters/data
  - caption: HARP's tables
    chapters:
      - file: book/chapters/fragmentation
      - file: book/chapters/transfer
      - file: book/chapters/probes
      - file: book/chapters/curvature
      - file: book/chapters/collapse
      - file: book/chapters/posthoc
  - caption: Explaining the number
    chapters:
      - file: book/chapters/controls
      - file: book/chapters/positive
      - file: book/chapters/siglip
      - file: book/chapters/readings
      - file: book/chapters/number
  - caption: HCEP
    chapters:
      - file: book/chapters/recovery
      - file: book/chapters/tradeoff
  - caption: Verdicts
    chapters:
      - file: book/chapters/claims
      - file: book/checklist
  - caption: Our additions
    chapters:
      - file: book/chapters/anchored
      - file: book/chapters/classifier
      - file: book/chapters/steering
  - caption: Manual
    chapters:
      - file: book/quickstart
      - file: book/install
      - file: book/running
      - file: book/chapters/sweep
      - file: book/training
      - file: book/extending
      - file: book/chapters/extend
      - file: book/sharing
      - file: book/downloads
      - file: book/reports
      - file: book/encoding
      - file: book/auditing
      - file: book/chapters/audit
      - file: book/patches
      - file: book/naming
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
      - file: book/checks
      - file: book/speed
      - file: book/data-card
  - caption: Reference
    chapters:
      - file: book/glossary
      - file: book/references
