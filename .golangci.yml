version: "2"
run:
  build-tags: [grocksdb_clean_link, faults, jemalloc, soak, captures]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, misspell, nilerr, nolintlint, revive, unconvert, unparam]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
