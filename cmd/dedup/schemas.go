package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/kafka-dedup/internal/field"
)

// schemaFlags are those of every stage that takes a FIELD.
func schemaFlags() []cli.Flag {
	return []cli.Flag{
		textFlag("schema-registry", "", "the `URL` of the Schema Registry, for Avro and Protobuf; several are separated by commas"),
		textFlag("schema-registry-auth", "", "the registry's `USER:PASSWORD`, or API key and secret"),
		textFlag("schema-registry-token", "", "a bearer `TOKEN` for the registry"),
		textFlag("schema-registry-ca", "", "a PEM `FILE` of the authorities that may sign the registry's certificate"),
		textFlag("schema-registry-cert", "", "a PEM `FILE` with a client certificate for the registry"),
		textFlag("schema-registry-key", "", "a PEM `FILE` with that certificate's key (default: the same file)"),
		switchFlag("unknown-schema-is-bad", "treat a record as bad if the registry does not have its schema, instead of waiting"),
		textFlag("schema-file", "", "the `FILE` with the schema of values that have no registry framing: order.avsc or shop.proto#Order"),
		textFlag("key-schema-file", "", "the `FILE` with the schema of such keys"),
	}
}

func readSchemas(v *values) field.Schemas {
	user, password, paired := strings.Cut(v.text("schema-registry-auth"), ":")
	if user != "" && !paired {
		v.fail("schema-registry-auth", errors.New("write it as USER:PASSWORD"))
	}
	return field.Schemas{
		Registry: v.text("schema-registry"), User: user, Password: password, Token: v.text("schema-registry-token"),
		TLS: readRegistryTLS(v), UnknownIsBad: v.Bool("unknown-schema-is-bad"),
		File: v.text("schema-file"), KeyFile: v.text("key-schema-file"),
	}
}

func readRegistryTLS(v *values) *tls.Config {
	certificate, key := v.text("schema-registry-cert"), v.text("schema-registry-key")
	if certificate == "" && key == "" && v.text("schema-registry-ca") == "" {
		return nil
	}
	config := &tls.Config{RootCAs: parsed(v, "schema-registry-ca", readAuthorities)}
	if certificate != "" || key != "" {
		pair, err := tls.LoadX509KeyPair(certificate, cmp.Or(key, certificate))
		v.fail("schema-registry-cert", err)
		config.Certificates = []tls.Certificate{pair}
	}
	return config
}

func readAuthorities(file string) (*x509.CertPool, error) {
	text, err := os.ReadFile(file)
	pool := x509.NewCertPool()
	if err == nil && !pool.AppendCertsFromPEM(text) {
		err = fmt.Errorf("%s holds no PEM certificate", file)
	}
	return pool, err
}
