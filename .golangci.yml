version: "2"
run:
  build-tags: [java]
linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - depguard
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
    # Data flows one way: sources, model, snapshot, ui. Only actions writes.
    depguard:
      rules:
        model:
          files: ["**/model/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/axiomhq/hyperloglog
            - github.com/keyheat/keyheat/internal/base/escape
            - github.com/keyheat/keyheat/internal/base/pattern
            - github.com/keyheat/keyheat/internal/protocol/rule
            - github.com/keyheat/keyheat/internal/redis/slot
            - github.com/keyheat/keyheat/internal/base/topk
            - github.com/keyheat/keyheat/internal/base/units
        ui:
          files: ["**/ui/*.go", "**/themes/*.go", "!$test"]
          deny:
            - {pkg: github.com/redis, desc: the screen knows no Redis}
            - {pkg: github.com/keyheat/keyheat/internal/redis/target, desc: the screen knows no Redis}
            - {pkg: github.com/keyheat/keyheat/sources, desc: the screen draws only snapshots}
        sources:
          files: ["**/sources/**", "!$test"]
          deny:
            - {pkg: github.com/keyheat/keyheat/actions, desc: watching changes nothing}
            - {pkg: github.com/keyheat/keyheat/client, desc: watching changes nothing}
        actions:
          files: ["**/actions/**", "!$test"]
          deny:
            - {pkg: github.com/keyheat/keyheat/sources, desc: a plan goes by snapshots and its own connections}
        client:
          files: ["**/client/*.go", "!$test"]
          deny:
            - {pkg: github.com/keyheat/keyheat/actions, desc: applications get none of the tool}
            - {pkg: github.com/keyheat/keyheat/model, desc: applications get none of the tool}
            - {pkg: github.com/keyheat/keyheat/sources, desc: applications get none of the tool}
        terminal:
          files: [$all, "!**/ui/*.go", "!**/themes/*.go", "!**/internal/cli/*.go", "!$test"]
          deny:
            - {pkg: charm.land, desc: only the screen knows the terminal}
            - {pkg: github.com/keyheat/keyheat/themes, desc: only the screen knows the terminal}
            - {pkg: github.com/keyheat/keyheat/ui, desc: only the screen knows the terminal}
        program:
          files: [$all, "!**/internal/test*/**", "!**/internal/release/**", "!$test"]
          deny:
            - {pkg: github.com/keyheat/keyheat/internal/test, desc: it is for tests}
    errcheck:
      # Nothing can be done about these failing, and nothing is lost if they do.
      exclude-functions:
        - (io.Closer).Close
        - (*os.File).Close
        - (net.Conn).Close
        - (net.Listener).Close
        - (*github.com/keyheat/keyheat/internal/output/recording.File).Close
        - (*github.com/redis/go-redis/v9.baseClient).Close
        - (*github.com/redis/go-redis/v9.Client).Close
        - (*github.com/redis/go-redis/v9.ClusterClient).Close
        - (*github.com/redis/go-redis/v9.Ring).Close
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
