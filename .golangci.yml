version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, misspell, nilnesserr, nolintlint, unconvert, usestdlibvars]
  settings:
    misspell:
      ignore-rules: [dialled, labelled]
  exclusions:
    presets: [std-error-handling]
    rules:
      # A test's stand-in server has nobody to report a failed write to, and its client's result is what is checked.
      - path: _test\.go
        linters: [errcheck, bodyclose, usestdlibvars]
issues:
  max-same-issues: 0
