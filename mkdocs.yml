site_name: bayeslin
theme:
  name: mkdocs
  highlightjs: false
markdown_extensions: [tables]
nav:
  - Tutorial: index.md
  - Guides:
      - Choosing priors: priors.md
      - Reading a comparison: comparison.md
      - Uncertainty and checks: uncertainty.md
      - Means, differences and effects: effects.md
      - Repeated measures and correlated noise: groups.md
      - Panels and time series: panels.md
      - Choosing a model: choosing.md
      - Bayes factors and averaging: evidence.md
      - Tables, plots and reports: reports.md
      - Large data: large-data.md
      - Coming from other tools: coming-from.md
  - Reference:
      - Data and files: files.md
      - Formulas and limits: formulas.md
      - Saved models: saved-models.md
      - API and command line: api.md
      - The mathematics: mathematics.md
      - Accuracy and speed: performance.md
      - Architecture: architecture.md
