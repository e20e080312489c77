package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

const (
	awsEndpoint = "https://s3.amazonaws.com"
	// A request fails after requestTimeout, plus the time that its bytes take
	// at slowestBytesPerSecond.
	requestTimeout        = time.Minute
	slowestBytesPerSecond = 128 << 10
	requestTries          = 3
	// roleTimeout is short because a machine without a role may never answer.
	roleTimeout = 5 * time.Second
)

// s3 is a bucket on a server that speaks Amazon's protocol.
type s3 struct {
	client *minio.Client
	bucket string
	// root is empty or ends in a slash.
	root string
}

// openS3 takes what follows "s3://".
func openS3(address string) (*Target, error) {
	address, query, _ := strings.Cut(address, "?")
	address, keys := cutCredentials(address)
	name, prefix, _ := strings.Cut(address, "/")
	if s3utils.CheckValidBucketName(name) != nil || strings.Contains(name, ":") {
		return nil, errors.New("the bucket's name is missing or not valid: use s3://bucket/prefix, and ?endpoint=URL to name a server")
	}
	endpoint, region, err := readS3Options(query)
	if err != nil {
		return nil, err
	}
	client, err := minio.New(endpoint.Host, &minio.Options{
		Creds: keys, Secure: endpoint.Scheme == "https", Region: region, MaxRetries: requestTries,
	})
	if err != nil {
		return nil, errors.New("the endpoint's host is not valid")
	}
	root := strings.TrimPrefix(strings.TrimSuffix(path.Clean("/"+prefix), "/")+"/", "/")
	shown := "s3://" + path.Join(name, root)
	if server := endpoint.Scheme + "://" + endpoint.Host; server != awsEndpoint {
		shown += "?endpoint=" + server
	}
	return &Target{name: shown, backend: &s3{client, name, root}}, nil
}

// cutCredentials does not use url.Parse, since secrets hold slashes that people
// do not escape.
func cutCredentials(address string) (rest string, keys *credentials.Credentials) {
	at := strings.LastIndex(address, "@")
	key, secret, found := strings.Cut(address[:max(at, 0)], ":")
	if !found || strings.Contains(key, "/") {
		return address, ambientCredentials()
	}
	if unescaped, err := url.PathUnescape(secret); err == nil {
		secret = unescaped
	}
	return address[at+1:], credentials.NewStaticV4(key, secret, "")
}

// ambientCredentials looks where AWS's own tools do: the environment, the
// shared file, and the role of the pod, container or machine.
func ambientCredentials() *credentials.Credentials {
	providers := []credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}}
	namedRole := variable("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI")
	if namedRole != "" || !strings.EqualFold(variable("AWS_EC2_METADATA_DISABLED"), "true") {
		providers = append(providers, &credentials.IAM{Client: &http.Client{Timeout: roleTimeout}})
	}
	return credentials.NewChainCredentials(providers)
}

// variable returns the value of the first of these environment variables that is set.
func variable(names ...string) (value string) {
	for _, name := range names {
		value = cmp.Or(value, strings.TrimSpace(os.Getenv(name)))
	}
	return value
}

func readS3Options(query string) (endpoint *url.URL, region string, err error) {
	options, err := url.ParseQuery(query)
	server := cmp.Or(options.Get("endpoint"), variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"), awsEndpoint)
	region = cmp.Or(options.Get("region"), variable("AWS_REGION", "AWS_DEFAULT_REGION"))
	options.Del("endpoint")
	options.Del("region")
	if err != nil || len(options) > 0 {
		return nil, "", errors.New("an s3 URL takes only the options endpoint and region, as in s3://bucket/prefix?endpoint=https://host:9000&region=eu-west-1")
	}
	if !strings.Contains(server, "://") {
		server = "https://" + server
	}
	endpoint, err = url.Parse(server)
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" {
		return nil, "", errors.New("the endpoint must read http://host:port or https://host:port, with no path or credentials")
	}
	return endpoint, region, nil
}

func bounded(ctx context.Context, size int64) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, requestTimeout+time.Duration(size/slowestBytesPerSecond)*time.Second)
}

// put sends one request, since the parts of an abandoned upload would be billed
// and never listed. A store's files are far below the limit of 5 GiB.
func (s *s3) put(ctx context.Context, key string, body io.ReadSeeker, size int64) error {
	ctx, cancel := bounded(ctx, size)
	defer cancel()
	_, err := s.client.PutObject(ctx, s.bucket, s.root+key, body, size, minio.PutObjectOptions{DisableMultipart: true, SendContentMd5: true})
	return err
}

func (s *s3) get(ctx context.Context, key string, dst io.Writer, size int64) error {
	ctx, cancel := bounded(ctx, size)
	defer cancel()
	body, _, _, err := minio.Core{Client: s.client}.GetObject(ctx, s.bucket, s.root+key, minio.GetObjectOptions{})
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return fmt.Errorf("%w: %s", errNoObject, key)
	} else if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(dst, body)
	return err
}

func (s *s3) list(ctx context.Context, folder string) (objects []object, err error) {
	ctx, cancel := bounded(ctx, 0)
	defer cancel()
	for info := range s.client.ListObjectsIter(ctx, s.bucket, minio.ListObjectsOptions{Prefix: s.root + folder + "/", Recursive: true}) {
		if info.Err != nil {
			return nil, info.Err
		}
		if !strings.HasSuffix(info.Key, "/") {
			objects = append(objects, object{strings.TrimPrefix(info.Key, s.root), info.Size, info.LastModified})
		}
	}
	return objects, ctx.Err()
}

func (s *s3) remove(ctx context.Context, key string) error {
	ctx, cancel := bounded(ctx, 0)
	defer cancel()
	return s.client.RemoveObject(ctx, s.bucket, s.root+key, minio.RemoveObjectOptions{})
}
