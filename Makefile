# Every target fetches what it needs; tools/need says what and where to.
#   ROCKSDB_PREFIX=/usr/local   use this RocksDB instead of fetching one
#   KAFKA=4.4.0                 the broker that the tests run on
#   PREFIX=/usr/local           where `make install` puts it, below DESTDIR
#   VERSION=1.2.0               the name of a package; by default from git
SHELL := bash
.SHELLFLAGS := -euo pipefail -c

KAFKA ?= 4.4.0
GOLANGCI_LINT ?= $$(tools/need golangci-lint)
FUZZ_TIME ?= 30s
SOAK_FAULTS ?= 200
SOAK_RECORDS ?= 5000000
SOAK_ROUNDS ?= 5
SOAK_SEED ?= $(shell date +%s)
PREFIX ?= /usr/local
DIST_DIR ?= dist
export ROCKSDB_PREFIX VERSION

BUILD_ENV = settings=$$(tools/env) && eval "$$settings"
TEST_ENV = source bin/env.sh
SOAK_FLEET = go test -count=1 -timeout=0 -v -run='^TestSoak$$' ./integration \
	-soak.faults=$(SOAK_FAULTS) -soak.records=$(SOAK_RECORDS) -soak.seed=$(SOAK_SEED)
# Tests ask for these themselves, but in parallel and under a deadline.
TEST_TOOLS = chromium promtool patchelf docker-compose kube-apiserver etcd systemd-analyze connect 'debezium postgres'
# Most of these wait out a time-out, to see how a fault is shown. They run in soak-slow.
SLOW_TESTS = ALostClusterIsAFaultUntilItIsBack|BrokerIsWaitedFor|AnInputPartitionWithNoLeaderIsShown|CheckDoesNotWaitForTheTransactionOfADeadWorker|ASpareMemberIsReady|$\
	AMemberThatTheGroupDoesNotAnswer.*|StatusShowsEachStop|ABlockedCommitIsShown.*|WrongAddressIsExplained|AStagedInstallRuns.*|IdleWorkerOutlives.*|Soak
# The race detector runs in every package, but not in these long property tests.
SERIAL_TESTS = StoreAgreesWithAModel|Histories|FleetHistories|ASeedGivesOneHistory|AnyHonest.*|AnyLossThatASink.*|AnyOneLossIsFound|ASinkOnTheOutput.*|ScatterIsFound.*|No.*WayOfJudging.*
SERIAL_PACKAGES = ./internal/simulation ./internal/store ./internal/verify ./internal/stage ./dedup
# These build it into the program, which would make all of ./integration too slow.
RACE_TESTS = KillUnderLoad|OnePartitionsTrouble.*|MembersJoinABusyOne|RepartitionSurvives.*|MonitorAndStatus.*|LookupWhileRunning.*|TheStagesChain|VerifyBeside.*|RebuildBeside.*

.PHONY: build dist install demo env quick test soak soak-slow soak-fleet soak-state soak-merge soak-judging soak-estate soak-connectors soak-release captures lint reference fuzz mutants kafka bench clean

build: ## Build bin/dedup
	@$(BUILD_ENV) && go build -o bin/dedup ./cmd/dedup

dist: ## Write an archive that needs only glibc to DIST_DIR
	@$(BUILD_ENV) && tools/package archive "$(DIST_DIR)"

install: ## Install the same files below PREFIX
	@$(BUILD_ENV) && tools/package install "$(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))"

demo: build ## Show the main job on an embedded broker
	@bin/dedup demo

env: ## Write bin/env.sh; source it for plain `go test` and editors
	@mkdir -p bin && tools/env $(KAFKA) > bin/env.sh.part && mv bin/env.sh.part bin/env.sh

quick: ## Run the tests that need no server, with fewer simulated histories
	@$(BUILD_ENV) && SIMULATION_SEEDS=200 go test -skip=ASeedGivesOneHistory $$(go list ./... | grep -vE '/(integration|consumer|monitor|bucket)(/|$$)')

test: env ## Run all but the long tests, on real Kafka and RocksDB, and every package under the race detector
	@for tool in $(TEST_TOOLS); do tools/need $$tool >/dev/null; done
	$(TEST_ENV) && tools/race -count=1 -timeout=20m -skip='^Test($(SERIAL_TESTS))$$' $$(go list ./... | grep -vE '/integration(/cdc)?$$')
	$(TEST_ENV) && go test -count=1 -run='^Test($(SERIAL_TESTS))$$' $(SERIAL_PACKAGES)
	$(TEST_ENV) && tools/race -count=1 -run='^Test($(RACE_TESTS))$$' ./integration
	$(TEST_ENV) && go test -count=1 -timeout=45m -p=1 -skip='^Test($(RACE_TESTS)|$(SLOW_TESTS))$$' ./integration ./integration/cdc

soak: soak-slow soak-fleet soak-state soak-merge soak-judging soak-estate soak-connectors soak-release ## Run all the long tests

soak-slow: env ## Run the tests that are too slow for `make test`
	$(TEST_ENV) && go test -count=1 -timeout=0 -v -run='^Test($(SLOW_TESTS))$$' ./integration

soak-fleet: env ## Inflict SOAK_FAULTS on a fleet over SOAK_RECORDS; SOAK_SEED repeats a run
	$(TEST_ENV) && $(SOAK_FLEET)

soak-state: env ## Kill, damage and measure pipelines that have a state topic, and then soak a fleet that has one
	$(TEST_ENV) && GOFLAGS+=,soak go test -count=1 -timeout=0 -v -run='^TestSoakState' ./integration
	$(TEST_ENV) && $(SOAK_FLEET) -soak.state

soak-merge: env ## Change the inputs of a merge while it runs, and run each command on one
	$(TEST_ENV) && GOFLAGS+=,soak go test -count=1 -v -run='^TestSoakMerge' ./integration

soak-judging: env ## Kill pipelines that judge by more than the id, or debounce, and run each command on them
	$(TEST_ENV) && GOFLAGS+=,soak go test -count=1 -timeout=0 -v -run='^TestSoakJudging' -p=1 ./integration ./internal/verify

soak-estate: env ## Soak a fleet that has several inputs, state topics and standbys, while topics come and go
	$(TEST_ENV) && $(SOAK_FLEET) -soak.state -soak.estate

soak-connectors: env ## Run behind each real Debezium connector, and through broker restarts, for SOAK_ROUNDS
	$(TEST_ENV) && GOFLAGS+=,soak go test -count=1 -timeout=0 -v -run='^TestSoak' ./integration/cdc \
		-soak.rounds=$(SOAK_ROUNDS) -soak.seed=$(SOAK_SEED)

soak-release: env ## Build the first release from git's history, and upgrade, downgrade and run beside it
	$(TEST_ENV) && GOFLAGS+=,soak go test -count=1 -v -run='^TestBesideTheFirstRelease$$' ./integration

captures: env ## Record again what the real Debezium connectors write, for the tests that need no database
	$(TEST_ENV) && GOFLAGS+=,captures go test -count=1 -timeout=0 -v -run='^TestRecord$$' ./integration/cdc

# The linter's cache holds absolute paths. Shared with another checkout, it
# reports that one's files and misses the exceptions marked in this one.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/bin/lint-cache
lint: ## Run go vet and golangci-lint
	@$(BUILD_ENV) && go vet ./... && go vet -tags=grocksdb_clean_link,faults,soak,captures ./... && $(GOLANGCI_LINT) run ./...

reference: ## Write docs/reference.md from the commands and their flags
	@$(BUILD_ENV) && go test -count=1 ./cmd/dedup -run='^TestReferenceIsCurrent$$' -update

fuzz: env ## Fuzz each parser for FUZZ_TIME
	@$(TEST_ENV) && grep -ro --include='*_test.go' '^func Fuzz[A-Za-z]*' . | while IFS=' ' read -r file name; do \
		go test -run='^$$' -fuzz="^$$name\$$" -fuzztime=$(FUZZ_TIME) "$$(dirname "$$file")" </dev/null; done

mutants: env ## Remove each rule of the design in turn; a test must fail. MUTANTS='name ...' picks some
	@$(TEST_ENV) && go run ./internal/simulation/mutants $(MUTANTS)

kafka: env ## Start a throwaway broker on localhost:9092
	@$(TEST_ENV) && go build -o bin/kafka ./tools/kafka && exec bin/kafka

bench: build env ## Compare with a bare copy and Kafka Streams; BENCH='-help' lists the options
	@$(TEST_ENV) && go build -o bin/bench ./bench && peer=$$(tools/need streams 4.4.0) && \
		bin/bench -dedup bin/dedup -streams "$$peer" $(BENCH)

clean:
	rm -rf bin dist
