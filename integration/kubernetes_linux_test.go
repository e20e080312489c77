package integration

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"example.com/kafka-dedup/integration/internal/harness"
	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/internal/testkit/testbroker"
)

// apiServer is a real kube-apiserver on loopback, with no nodes or controllers.
type apiServer struct {
	address, token, certificateFile string
}

func startAPIServer(t *testing.T) apiServer {
	t.Helper()
	dir, etcd, peer := t.TempDir(), "http://"+testbroker.FreeAddress(), "http://"+testbroker.FreeAddress()
	server := apiServer{testbroker.FreeAddress(), rand.Text(), filepath.Join(dir, "apiserver.crt")}
	host, port, err := net.SplitHostPort(server.address)
	tokens, key := filepath.Join(dir, "tokens"), filepath.Join(dir, "apiserver.key")
	harness.Must(t, err, os.WriteFile(tokens, []byte(server.token+",test,test,system:masters\n"), 0o600))
	inBackground(t, neededTool(t, "etcd"), "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	// It makes the certificate and the key itself.
	inBackground(t, neededTool(t, "kube-apiserver"), "--etcd-servers="+etcd, "--cert-dir="+dir, "--token-auth-file="+tokens,
		"--bind-address="+host, "--advertise-address="+host, "--secure-port="+port, "--endpoint-reconciler-type=none",
		"--service-account-issuer=test", "--service-account-key-file="+key, "--service-account-signing-key-file="+key,
		"--service-cluster-ip-range=10.0.0.0/24", "--watch-cache=false")
	const namespace = `{apiVersion: v1, kind: Namespace, metadata: {name: test, labels: {pod-security.kubernetes.io/warn: restricted}}}`
	harness.Eventually(t, func() error {
		_, err := server.post("/api/v1/namespaces", namespace)
		return err
	})
	return server
}

// post returns the object as it is stored. A warning counts as an error.
func (s apiServer) post(path, object string) ([]byte, error) {
	certificate, err := os.ReadFile(s.certificateFile)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	client := http.Client{Timeout: harness.Patience, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	request, err := http.NewRequest(http.MethodPost, "https://"+s.address+path+"?fieldValidation=Strict", strings.NewReader(object))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Content-Type": {"application/yaml"}, "Authorization": {"Bearer " + s.token}}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if warnings := response.Header["Warning"]; response.StatusCode != http.StatusCreated || len(warnings) > 0 {
		return nil, fmt.Errorf("%s gives %s %s: %s", path, response.Status, warnings, body)
	}
	return body, err
}

func (s apiServer) create(t *testing.T, object string) ([]byte, error) {
	t.Helper()
	version, kind := expect.Matches(t, `(?m)^apiVersion: (.+)`, object)[0], expect.Matches(t, `(?m)^kind: (.+)`, object)[0]
	root := "/apis/"
	if version == "v1" {
		root = "/api/"
	}
	return s.post(root+version+"/namespaces/test/"+strings.ToLower(kind)+"s", object)
}

// manifests is what the objects together say of the program.
type manifests struct {
	Data map[string]string
	Spec struct {
		Template struct {
			Metadata struct{ Annotations map[string]string }
			Spec     struct{ Containers []container }
		}
		VolumeClaimTemplates []struct{ Metadata struct{ Name string } }
	}
}

type container struct {
	Args []string
	Env  []struct {
		Name, Value string
		ValueFrom   struct{ FieldRef struct{ FieldPath string } }
	}
	Ports []struct {
		Name          string
		ContainerPort int
	}
	VolumeMounts                  []struct{ Name, MountPath string }
	LivenessProbe, ReadinessProbe struct{ HTTPGet struct{ Path, Port string } }
}

const podName = "dedup-0"

func (m *manifests) deployment() deployment {
	c := m.Spec.Template.Spec.Containers[0]
	d := deployment{args: c.Args, files: map[string]string{}, port: strconv.Itoa(c.Ports[0].ContainerPort), estate: true}
	for _, variable := range c.Env {
		if variable.ValueFrom.FieldRef.FieldPath == "metadata.name" {
			variable.Value = podName
		}
		d.env = append(d.env, variable.Name+"="+variable.Value)
	}
	for _, mount := range c.VolumeMounts {
		switch mount.Name {
		case m.Spec.VolumeClaimTemplates[0].Metadata.Name:
			d.stateDir = mount.MountPath
		case "config":
			for name, text := range m.Data {
				d.files[filepath.Join(mount.MountPath, name)] = text
			}
		}
	}
	return d
}

func TestTheKubernetesManifests(t *testing.T) {
	t.Parallel()
	var m manifests
	if !t.Run("are accepted", func(t *testing.T) { m = admitManifests(t) }) {
		return
	}
	p, process, served := m.deployment().start(t)
	c := m.Spec.Template.Spec.Containers[0]
	for _, probe := range []struct{ Path, Port string }{c.LivenessProbe.HTTPGet, c.ReadinessProbe.HTTPGet} {
		if served.await(probe.Path, http.StatusOK); probe.Port != c.Ports[0].Name {
			t.Errorf("%s is asked of port %s", probe.Path, probe.Port)
		}
	}
	served.await(m.Spec.Template.Metadata.Annotations["prometheus.io/path"], http.StatusOK, "dedup_ready{",
		fmt.Sprintf("dedup_topic_info{output=%q,pipeline=%q,topic=%q} 1", p.Output, p.Name, p.Input))

	process.Stop()
	groups, err := p.Broker.Admin.DescribeGroups(harness.Context(t), p.Name)
	if members := groups[p.Name].Members; err != nil || len(members) != 1 || members[0].InstanceID == nil || *members[0].InstanceID != podName {
		t.Errorf("after a stop the group has %+v (%v), want the static member", members, err)
	}
}

func admitManifests(t *testing.T) (m manifests) {
	server, objects := startAPIServer(t), strings.Split(expect.File(t, inCheckout(t, "deploy/kubernetes/dedup.yaml")), "\n---\n")
	statefulSet := objects[len(objects)-1]
	for complaint, edit := range map[string][2]string{
		"unknown field": {"periodSeconds", "periodSecond"},
		"PodSecurity":   {"runAsNonRoot: true", "runAsNonRoot: false"},
	} {
		spoilt := strings.NewReplacer(edit[0], edit[1], "\n  name: dedup\n", "\n  name: spoilt\n").Replace(statefulSet)
		if _, err := server.create(t, spoilt); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("%s gives %v", edit[1], err)
		}
	}
	for _, object := range objects {
		stored, err := server.create(t, object)
		harness.Must(t, err)
		harness.Must(t, json.Unmarshal(stored, &m))
	}
	return m
}
