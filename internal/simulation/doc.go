// Package simulation holds tests that run the real task, recovery path, store
// and stages on an in-memory Kafka, under faults and an order of events that
// are all drawn from one seed.
//
//	SIMULATION_SEEDS=100000 go test ./internal/simulation   more histories
//	SIMULATION_SEED=42 go test ./internal/simulation        one, with its trace
//
// To cover another stage, implement workload and add it to workloads.
package simulation
