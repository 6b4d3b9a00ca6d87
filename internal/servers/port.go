package servers

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

const (
	loopback = "127.0.0.1"

	// The range lies below every system's default ephemeral range, so an outgoing
	// connection cannot take the port of a server that is down for a moment.
	firstPort = 10000
	portCount = 10000
)

// A port is a TCP port set aside for one listener. The UDP port of the same number
// is held as a lock, which other processes see and which ends with this one.
type port struct {
	host   string
	number int
	lock   net.PacketConn
}

// reservePorts reserves n ports in a row, from a random number downwards.
func reservePorts(n int) (ports []port, err error) {
	for range 100 {
		base := firstPort + rand.IntN(portCount)
		for err = nil; err == nil && len(ports) < n; {
			p := port{host: loopback, number: base - len(ports)}
			if err = p.reserve(); err == nil {
				ports = append(ports, p)
			}
		}
		if err == nil {
			return ports, nil
		}
		release(ports...)
		ports = nil
	}
	return nil, fmt.Errorf("find a free loopback port: %w", err)
}

func (p *port) reserve() (err error) {
	if p.lock, err = net.ListenPacket("udp", p.addr()); err != nil {
		return err
	}
	// A dial, because a trial listener could leak into a child that is just being forked.
	if listening(p.addr()) {
		release(*p)
		return errors.New("every port tried is in use")
	}
	return nil
}

func (p port) String() string { return strconv.Itoa(p.number) }

func (p port) addr() string { return net.JoinHostPort(p.host, p.String()) }

func release(ports ...port) {
	for _, p := range ports {
		_ = p.lock.Close()
	}
}

func listening(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return false
	}
	_ = conn.Close()
	return true
}
