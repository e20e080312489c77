// Package simulation holds tests that run the real task, recovery path, store
// and stages on an in-memory Kafka, under faults and an order of events that
// are all drawn from one seed.
//
//	SIMULATION_SEEDS=100000 go test ./internal/simulation   more histories
//	SIMULATION_SEED=42 go test ./internal/simulation        one, with its trace
//
// In a history, processes are pinned, or members of a consumer group (group_test.go),
// or started and ended at will. scenarios_test.go has histories that are written by
// hand. The command in mutants shows that the tests notice when a rule is removed.
//
// Members draw whether they share producers (sharing_test.go). Several partitions at one
// producer are a fleet (fleet_test.go), with seeded histories and scenarios of its own:
//
//	SIMULATION_FLEETS=1000 go test ./internal/simulation -run Fleet
//
// Some histories have standbys (standby_test.go), or processes of pipelines with one input and
// with many, whose transactional ids differ (naming_test.go).
//
// The other ways to judge have a workload of their own (judging_workload_test.go), and
// their model is in internal/testkit/judgetest.
//
// To cover another stage, implement workload and add it to workloads.
package simulation
