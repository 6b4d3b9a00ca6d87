package servers

import (
	"context"
	"encoding/binary"
	"io"
	"net"
)

// exchange sends one request and reads its answer. Kafka and RocketMQ both put a 32-bit length
// before each. Their clients are not used here, so that a test of something else need not link them.
func exchange(ctx context.Context, addr string, request []byte) ([]byte, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := conn.Write(withLength(request)); err != nil {
		return nil, err
	}
	var length uint32
	if err := binary.Read(conn, binary.BigEndian, &length); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(conn, int64(length)))
}

func withLength(data []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data...)
}
