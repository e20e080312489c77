package testbroker

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Authority is a certificate authority for one test.
type Authority struct {
	// File holds its certificate, as PEM.
	File string

	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// NewAuthority keeps its files in dir.
func NewAuthority(dir string) (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	a := &Authority{File: filepath.Join(dir, "authority.pem"), certificate: newCertificate("authority " + rand.Text()), key: key}
	a.certificate.IsCA, a.certificate.KeyUsage = true, x509.KeyUsageCertSign
	text, err := a.sign(a.certificate, key)
	if err != nil {
		return nil, err
	}
	return a, os.WriteFile(a.File, text, 0o600)
}

// Issue returns a PEM file with a new key and its certificate, which is good
// for the user CN=name and for the host 127.0.0.1.
func (a *Authority) Issue(name string) (file string, _ error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", err
	}
	keyBytes, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return "", err
	}
	certificate := newCertificate(name)
	certificate.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1)}
	text, err := a.sign(certificate, key)
	if err != nil {
		return "", err
	}
	file = filepath.Join(filepath.Dir(a.File), name+".pem")
	return file, os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyBytes}), text...), 0o600)
}

func newCertificate(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
	}
}

func (a *Authority) sign(certificate *x509.Certificate, key *ecdsa.PrivateKey) ([]byte, error) {
	signed, err := x509.CreateCertificate(rand.Reader, certificate, a.certificate, key.Public(), a.key)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), err
}
