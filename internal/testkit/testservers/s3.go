package testservers

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"example.com/kafka-dedup/internal/testkit/expect"
	"example.com/kafka-dedup/internal/testkit/testbroker"
)

// The S3 server's one bucket and one user. The secret has a slash, as AWS's do.
const (
	S3Bucket = "backups"
	S3Key    = "tester"
	S3Secret = "hush/hush+hush"
)

// s3Login keeps a process from looking for credentials elsewhere.
var s3Login = []string{"AWS_ACCESS_KEY_ID=" + S3Key, "AWS_SECRET_ACCESS_KEY=" + S3Secret, "AWS_EC2_METADATA_DISABLED=true"}

// S3 is a SeaweedFS server.
type S3 struct {
	// Endpoint is its URL.
	Endpoint string
}

// Env gives a process the endpoint and the credentials.
func (s *S3) Env() []string {
	return append([]string{"AWS_SESSION_TOKEN=", "AWS_REGION=us-east-1", "AWS_ENDPOINT_URL_S3=" + s.Endpoint}, s3Login...)
}

// URL is a backup target that needs no environment.
func (s *S3) URL(prefix string) string {
	return fmt.Sprintf("s3://%s:%s@%s/%s?endpoint=%s&region=us-east-1", S3Key, S3Secret, S3Bucket, prefix, s.Endpoint)
}

// StartS3 returns once the bucket takes objects.
func StartS3(t testing.TB) *S3 {
	t.Helper()
	dir, address := t.TempDir(), testbroker.FreeAddress()
	command := exec.Command(installed(t, "TEST_WEED"), weedArguments(t, dir, address)...)
	command.Dir, command.Env = dir, append([]string{"HOME=" + dir, "TMPDIR=" + dir}, s3Login...)
	Start(t, command)
	awaitBucket(t, address)
	return &S3{"http://" + address}
}

func weedArguments(t testing.TB, dir, address string) []string {
	arguments := []string{
		"server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=1MiB", "-filer", "-filer.localSocket=filer.sock",
		"-s3", "-s3.localSocket=s3.sock", "-s3.port.iceberg=0", "-s3.port=" + port(address),
	}
	for _, name := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc"} {
		number := port(testbroker.FreeAddress())
		arguments = append(arguments, "-"+name+"="+number)
		if part, ok := strings.CutSuffix(name, ".port.grpc"); ok {
			// The server puts a socket there whatever TMPDIR says.
			t.Cleanup(func() { _ = os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%s.sock", part, number)) })
		}
	}
	return arguments
}

func awaitBucket(t testing.TB, address string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), expect.Patience)
	defer cancel()
	client, err := minio.New(address, &minio.Options{Creds: credentials.NewStaticV4(S3Key, S3Secret, ""), Region: "us-east-1", MaxRetries: 1})
	expect.NoError(t, err)
	expect.Eventually(t, "the S3 server to take an object", func() bool {
		_ = client.MakeBucket(ctx, S3Bucket, minio.MakeBucketOptions{}) // The write below shows whether it is there.
		_, err := client.PutObject(ctx, S3Bucket, "ready", strings.NewReader("yes"), 3, minio.PutObjectOptions{})
		return err == nil
	})
}
