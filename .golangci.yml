version: "2"
run:
  build-tags: [java]
linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - makezero
    - misspell
    - nolintlint
    - reassign
    - unconvert
    - unparam
    - usetesting
    - wastedassign
  settings:
    errcheck:
      # Nothing can be done about these failing, and nothing is lost if they do.
      exclude-functions:
        - (io.Closer).Close
        - (*os.File).Close
        - (net.Conn).Close
        - (net.Listener).Close
        - (*github.com/keyheat/keyheat/internal/recording.File).Close
        - (*github.com/redis/go-redis/v9.baseClient).Close
        - (*github.com/redis/go-redis/v9.Client).Close
        - (*github.com/redis/go-redis/v9.ClusterClient).Close
        - (*github.com/keyheat/keyheat/client.Heat).Close
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
  exclusions:
    rules:
      # A test reads better when it names its key, even if all tests use the same.
      - {path: _test\.go, linters: [unparam]}
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
