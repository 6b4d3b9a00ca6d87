// Package remoting makes requests to RocketMQ's name servers and brokers.
//
// The official Go client keeps its connections private, and has no calls for groups, offsets or locks.
// Its consumers do not wait for a commit's answer, its shutdown races with sends, and its TLS never verifies the server.
// So the backend does not use it. Package peertest checks that the two exchange messages.
package remoting

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"regexp"
	"sync"
	"sync/atomic"
	"time"
)

const (
	callTimeout  = 5 * time.Second  // for a dial, and for a request that a server answers at once
	diskTimeout  = 20 * time.Second // for a request that may wait for a disk
	writeTimeout = 30 * time.Second
)

// ErrClosed is the error of every call after [Client.Close].
var ErrClosed = errors.New("the backend is closed")

// Options says how to connect.
type Options struct {
	TLS                  *tls.Config // nil for plain TCP
	AccessKey, SecretKey string
	// MembersChanged is called when a broker says that a consumer has joined or left. It must not block.
	MembersChanged func()
}

// A Client keeps one connection to each server that it has called. It is safe for concurrent use.
type Client struct {
	options Options
	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup
	lastID  atomic.Int32

	mu    sync.Mutex
	conns map[string]*conn
}

// NewClient does not connect.
func NewClient(options Options) *Client {
	c := &Client{options: options, conns: map[string]*conn{}}
	c.life, c.end = context.WithCancel(context.Background())
	return c
}

// Close fails the calls under way, and waits until the connections are closed.
func (c *Client) Close() {
	c.mu.Lock()
	c.end()
	c.mu.Unlock()
	c.workers.Wait()
}

// Call makes a request. An answer other than success is an [*Error].
func (c *Client) Call(ctx context.Context, addr string, code int, fields Fields, body []byte) (*Frame, error) {
	request := &Frame{Code: code, Fields: fields, Body: body}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	conn, err := c.conn(addr)
	if err != nil {
		return nil, err
	}
	request.ID, request.Language, request.Version = c.lastID.Add(1), "GO", protocolVersion
	if c.options.AccessKey != "" {
		request.sign(c.options.AccessKey, c.options.SecretKey)
	}
	response, err := conn.exchange(ctx, timeoutOf(code), request)
	if err == nil && response.Code != 0 {
		err = &Error{Code: response.Code, Remark: response.Remark, request: code}
	}
	if err != nil {
		return response, fmt.Errorf("%s: %w", addr, err)
	}
	return response, nil
}

// tell makes a request whose answer has no content.
func (c *Client) tell(ctx context.Context, addr string, code int, fields Fields, body []byte) error {
	_, err := c.Call(ctx, addr, code, fields, body)
	return err
}

// The servers' JSON has keys that are numbers without quotes.
var bareKey = regexp.MustCompile(`([{,])(\d+):`)

func quoteKeys(body []byte) []byte { return bareKey.ReplaceAll(body, []byte(`$1"$2":`)) }

// query makes a request whose answer has JSON in its body.
func query[T any](ctx context.Context, c *Client, addr string, code int, fields Fields, body []byte) (answer T, err error) {
	response, err := c.Call(ctx, addr, code, fields, body)
	if err != nil {
		return answer, err
	}
	if err := json.Unmarshal(quoteKeys(response.Body), &answer); err != nil {
		return answer, fmt.Errorf("%s: read the answer to request %d: %w", addr, code, err)
	}
	return answer, nil
}

func timeoutOf(code int) time.Duration {
	switch code {
	case requestPull:
		return holdPull + 2*callTimeout // the broker looks at the pulls that it holds only every 5 s
	case requestSend, requestCreateTopic, requestDeleteTopic, requestSaveGroup, requestDeleteGroup, requestGroupConfig, requestTopicStats, requestTimeSpans, requestOffsetAt:
		return diskTimeout
	}
	return callTimeout
}

// conn returns the connection to addr, which may still be dialling.
func (c *Client) conn(addr string) (*conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil {
		return nil, ErrClosed
	}
	if known := c.conns[addr]; known != nil && known.life.Err() == nil {
		return known, nil
	}
	fresh := &conn{outgoing: make(chan []byte), opened: time.Now()}
	fresh.life, fresh.fail = context.WithCancelCause(c.life)
	c.conns[addr] = fresh
	c.workers.Go(func() { fresh.run(addr, c.options) })
	return fresh, nil
}

// conn is one connection. Only its own goroutines touch the socket, so a caller can always leave at once.
type conn struct {
	life     context.Context
	fail     context.CancelCauseFunc
	outgoing chan []byte
	waiting  sync.Map // the id of a request -> chan *Frame
	opened   time.Time
	silence  atomic.Int64 // how long after opened the oldest request since the last answer was made, or 0
}

func (c *conn) exchange(ctx context.Context, timeout time.Duration, request *Frame) (*Frame, error) {
	answer := make(chan *Frame, 1)
	c.waiting.Store(request.ID, answer)
	defer c.waiting.Delete(request.ID)
	if request.Code != requestPull { // a broker may hold a pull
		c.silence.CompareAndSwap(0, int64(time.Since(c.opened)))
	}
	expired := time.NewTimer(timeout)
	defer expired.Stop()
	for outgoing, data := c.outgoing, request.encode(); ; {
		select {
		case outgoing <- data:
			outgoing = nil
		case response := <-answer:
			return response, nil
		case <-c.life.Done():
			return nil, context.Cause(c.life)
		case <-ctx.Done():
			c.failIfSilent(timeout)
			return nil, ctx.Err()
		case <-expired.C:
			c.failIfSilent(timeout)
			return nil, fmt.Errorf("no answer in %v", timeout)
		}
	}
}

// failIfSilent drops a connection whose other end may be gone, so that the next call dials again.
func (c *conn) failIfSilent(limit time.Duration) {
	if since := time.Duration(c.silence.Load()); since != 0 && time.Since(c.opened)-since >= limit {
		c.fail(fmt.Errorf("the server has been silent for %v", limit))
	}
}

func (c *conn) run(addr string, options Options) {
	dialer := &net.Dialer{Timeout: callTimeout}
	dial := dialer.DialContext
	if options.TLS != nil {
		dial = (&tls.Dialer{NetDialer: dialer, Config: options.TLS}).DialContext
	}
	socket, err := dial(c.life, "tcp", addr)
	if err != nil {
		c.fail(err)
		return
	}
	var loops sync.WaitGroup
	loops.Go(func() { c.fail(c.read(socket, options.MembersChanged)) })
	loops.Go(func() { c.fail(c.write(socket)) })
	<-c.life.Done()
	if secure, ok := socket.(*tls.Conn); ok {
		_ = secure.NetConn().Close() // a TLS goodbye could wait for a server that does not read
	}
	_ = socket.Close()
	loops.Wait()
}

func (c *conn) write(socket net.Conn) error {
	for {
		select {
		case data := <-c.outgoing:
			_ = socket.SetWriteDeadline(time.Now().Add(writeTimeout)) // if this fails, so does Write
			if _, err := socket.Write(data); err != nil {
				return err
			}
		case <-c.life.Done():
			return nil
		}
	}
}

func (c *conn) read(socket net.Conn, membersChanged func()) error {
	for buffered := bufio.NewReader(socket); ; {
		frame, err := readFrame(buffered)
		if err != nil {
			return fmt.Errorf("connection lost: %w", err)
		}
		c.silence.Store(0)
		if frame.Flag&responseFlag == 0 {
			if frame.Code == noticeMembersChanged && membersChanged != nil {
				membersChanged()
			}
		} else if answer, ok := c.waiting.LoadAndDelete(frame.ID); ok {
			answer.(chan *Frame) <- frame
		}
	}
}
