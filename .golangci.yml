version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - misspell
    - modernize
    - nilerr
    - nilnesserr
    - noctx
    - nolintlint
    - nosprintfhostport
    - predeclared
    - revive
    - sloglint
    - thelper
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    # Imports run one way, from each rule to those below it; tests may import what they like.
    # A rule denies all of internal/ but what it allows, and a new package falls under the last.
    depguard:
      rules:
        commands:
          files: ["${base-path}/cmd/**", "!$test"]
          list-mode: lax
          deny:
            - &harness
              pkg: github.com/rmproxy/rmproxy/test
              desc: only tests use the harness
        launch:
          files: ["${base-path}/internal/launch/**", "!$test"]
          list-mode: lax
          deny: &project
            - *harness
            - pkg: github.com/rmproxy/rmproxy/internal
              desc: imports run one way, in the order of .golangci.yml
          allow:
            - github.com/rmproxy/rmproxy/internal/admin
            - github.com/rmproxy/rmproxy/internal/admission
            - github.com/rmproxy/rmproxy/internal/config
            - github.com/rmproxy/rmproxy/internal/fleet
            - github.com/rmproxy/rmproxy/internal/front
            - github.com/rmproxy/rmproxy/internal/inject
            - github.com/rmproxy/rmproxy/internal/launch
            - github.com/rmproxy/rmproxy/internal/server
            - github.com/rmproxy/rmproxy/internal/state
            - github.com/rmproxy/rmproxy/internal/telemetry
        demo:
          files: ["${base-path}/internal/demo/**", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/rmproxy/rmproxy/internal/admin
            - github.com/rmproxy/rmproxy/internal/admission
            - github.com/rmproxy/rmproxy/internal/config
            - github.com/rmproxy/rmproxy/internal/demo
            - github.com/rmproxy/rmproxy/internal/fleet
            - github.com/rmproxy/rmproxy/internal/front
            - github.com/rmproxy/rmproxy/internal/inject
            - github.com/rmproxy/rmproxy/internal/server
            - github.com/rmproxy/rmproxy/internal/state
            - github.com/rmproxy/rmproxy/internal/telemetry
        overview:
          files: ["${base-path}/internal/overview/**", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/rmproxy/rmproxy/internal/admin
            - github.com/rmproxy/rmproxy/internal/front/kube
            - github.com/rmproxy/rmproxy/internal/inject
        server:
          files: ["${base-path}/internal/server/**", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/rmproxy/rmproxy/internal/admin
            - github.com/rmproxy/rmproxy/internal/admission
            - github.com/rmproxy/rmproxy/internal/config
            - github.com/rmproxy/rmproxy/internal/fleet
            - github.com/rmproxy/rmproxy/internal/front
            - github.com/rmproxy/rmproxy/internal/inject
            - github.com/rmproxy/rmproxy/internal/server
            - github.com/rmproxy/rmproxy/internal/state
            - github.com/rmproxy/rmproxy/internal/telemetry
        kube:
          files: ["${base-path}/internal/front/kube/**", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/rmproxy/rmproxy/internal/admission
            - github.com/rmproxy/rmproxy/internal/front$
            - github.com/rmproxy/rmproxy/internal/front/kube
        yarn:
          files: ["${base-path}/internal/front/yarn/**", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/rmproxy/rmproxy/internal/admission
            - github.com/rmproxy/rmproxy/internal/front$
            - github.com/rmproxy/rmproxy/internal/front/wire
            - github.com/rmproxy/rmproxy/internal/front/yarn
        front:
          files: ["${base-path}/internal/front/**", "!${base-path}/internal/front/{kube,yarn}/**", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/rmproxy/rmproxy/internal/admission
            - github.com/rmproxy/rmproxy/internal/front$
            - github.com/rmproxy/rmproxy/internal/front/wire
        inject:
          files: ["${base-path}/internal/inject/**", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/rmproxy/rmproxy/internal/admission
            - github.com/rmproxy/rmproxy/internal/config
            - github.com/rmproxy/rmproxy/internal/inject
        admin:
          files: ["${base-path}/internal/admin/**", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/rmproxy/rmproxy/internal/admin
            - github.com/rmproxy/rmproxy/internal/admission
        telemetry:
          files: ["${base-path}/internal/telemetry/**", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/rmproxy/rmproxy/internal/admission
            - github.com/rmproxy/rmproxy/internal/telemetry
        state:
          files: ["${base-path}/internal/state/**", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/rmproxy/rmproxy/internal/admission
            - github.com/rmproxy/rmproxy/internal/state
        fleet:
          files: ["${base-path}/internal/fleet/**", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/rmproxy/rmproxy/internal/admission
            - github.com/rmproxy/rmproxy/internal/fleet
        config:
          files: ["${base-path}/internal/config/**", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/rmproxy/rmproxy/internal/admission
            - github.com/rmproxy/rmproxy/internal/config
        admission:
          files: ["${base-path}/internal/admission/**", "!${base-path}/internal/admission/blame/**", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/rmproxy/rmproxy/internal/admission/blame
        blame:
          files: ["${base-path}/internal/admission/blame/**", "!$test"]
          list-mode: lax
          deny: *project
        public-and-new:
          files:
            - $all
            - "!$test"
            - "!${base-path}/{cmd,test}/**"
            - "!${base-path}/internal/{launch,demo,overview,server,front,inject,admin,telemetry,state,fleet,config,admission}/**"
          list-mode: lax
          deny: *project
    exhaustive:
      default-signifies-exhaustive: true
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling # Close, Flush and printing
    rules:
      - path: _test\.go$
        linters: [noctx] # httptest's requests and servers end with the test.

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/rmproxy/rmproxy

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

run:
  allow-serial-runners: true
