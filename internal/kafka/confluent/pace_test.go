package confluent

import (
	"testing"
	"time"
)

func TestTheUsersWaitIsThatOfEveryFetch(t *testing.T) {
	c := &Client{options: Options{Settings: map[string]string{"fetch.wait.max.ms": "40"}}}
	if pace := c.pace(1 << 20); pace.ShortWait != 40*time.Millisecond || pace.LongWait != pace.ShortWait {
		t.Errorf("the pace is %+v", pace)
	}
}
