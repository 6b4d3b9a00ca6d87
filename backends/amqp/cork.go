package amqp

import (
	"bufio"
	"cmp"
	"net"
	"sync"
	"sync/atomic"
)

// cork lets a batch share its packets. The client library writes each message and each ack by itself,
// which costs a system call at both ends.
type cork struct {
	net.Conn
	holders atomic.Int64

	mu  sync.Mutex
	out *bufio.Writer
}

func newCork(conn net.Conn) *cork { return &cork{Conn: conn, out: bufio.NewWriterSize(conn, 64<<10)} }

func (c *cork) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n, err := c.out.Write(p)
	if err == nil && c.holders.Load() == 0 {
		err = c.out.Flush()
	}
	return n, err
}

// hold buffers the connection's writes while write runs, so write must not wait for an answer.
func (c *cork) hold(write func() error) error {
	c.holders.Add(1)
	err := write()
	c.holders.Add(-1)
	c.mu.Lock()
	defer c.mu.Unlock()
	return cmp.Or(err, c.out.Flush())
}
