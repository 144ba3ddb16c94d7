version: "2"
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
        - (*github.com/redis/go-redis/v9.baseClient).Close
        - (*github.com/redis/go-redis/v9.Client).Close
        - (*github.com/redis/go-redis/v9.ClusterClient).Close
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
