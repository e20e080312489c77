package kafka

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Resource is a kind of thing that an ACL protects, by Kafka's name for it.
type Resource string

// The resources that a pipeline uses.
const (
	TopicResource       Resource = "Topic"
	GroupResource       Resource = "Group"
	TransactionResource Resource = "TransactionalId"
)

// Operation is what an ACL allows, by Kafka's name for it.
type Operation string

// The operations that a pipeline needs. Describe is not among them, since Read
// includes it and the pipeline reads all that it describes.
const (
	Read            Operation = "Read"
	Write           Operation = "Write"
	Create          Operation = "Create"
	Delete          Operation = "Delete"
	DescribeConfigs Operation = "DescribeConfigs"
)

// Permission is one ACL.
type Permission struct {
	Operation Operation
	Resource  Resource
	Name      string
}

// OnTopic returns the permission for an operation on a topic.
func OnTopic(operation Operation, topic string) Permission {
	return Permission{operation, TopicResource, topic}
}

func (p Permission) String() string {
	return fmt.Sprintf("%s on %s %s", p.Operation, p.Resource, p.Name)
}

// Denied is the error for permissions that the pipeline's user lacks.
type Denied []Permission

func (d Denied) Error() string {
	names := make([]string, len(d))
	for i, permission := range d {
		names[i] = permission.String()
	}
	return "permission denied: the Kafka user needs " + strings.Join(names, ", and ") + " (`dedup check` lists the missing ACLs)"
}

// IsDeniedOn reports whether err holds a Denied for a kind of resource.
func IsDeniedOn(err error, resource Resource) bool {
	denied, _ := errors.AsType[Denied](err)
	return slices.ContainsFunc(denied, func(p Permission) bool { return p.Resource == resource })
}

// IsDenied reports whether err holds a Denied.
func IsDenied(err error) bool {
	_, denied := errors.AsType[Denied](err)
	return denied
}
