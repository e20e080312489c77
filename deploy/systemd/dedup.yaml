# /etc/dedup/dedup.yaml. The keys are the flags of `dedup run`; see docs/configuration.md.
brokers: localhost:9092
input: orders
output: orders-unique
id: json:order.id
window: 7d
# This keeps the ids in Kafka too, so a lost disk is restored faster; see docs/state-topic.md.
# state-topic: orders-unique-state
state-dir: /var/lib/dedup
# The status page and the metrics have no login. Write :9464 to open them to the network.
listen: localhost:9464
