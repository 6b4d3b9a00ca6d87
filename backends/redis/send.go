package redis

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace-go/millrace/backends"
	"github.com/millrace-go/millrace/internal/envelope"
)

const (
	// These bound one call of a script, during which Redis serves nobody else.
	callEntries, callBytes = 500, 4 << 20
	// maxMessage is under the default proto-max-bulk-len. Redis closes the connection over a larger value.
	maxMessage = 500 << 20
	// transientSeconds is how long the messages of healing are kept, read or not.
	transientSeconds = 60
)

var errTooLarge = backends.Refusal(fmt.Errorf("redis: the message is larger than %d bytes", maxMessage))

func (b *backend) send(ctx context.Context, parcels []*backends.Parcel) {
	stream, err := b.names.Topic(parcels[0].Topic)
	keep := 0
	if parcels[0].Topic == backends.HealingTopic {
		keep = transientSeconds
	}
	for err == nil && len(parcels) > 0 {
		args, n := []any{keep}, 0
		for size := 0; n < min(len(parcels), callEntries) && size < callBytes; n++ {
			if msg := parcels[n].Message; envelope.Size(msg) > maxMessage {
				parcels[n].Answer(errTooLarge)
			} else {
				args, size = append(args, msg.UUID, packMetadata(msg.Metadata), []byte(msg.Payload)), size+envelope.Size(msg)
			}
		}
		if err = b.append(ctx, stream, args); err == nil {
			backends.AnswerAll(parcels[:n], nil)
			parcels = parcels[n:]
		}
	}
	backends.AnswerAll(parcels, err)
}

func (b *backend) append(ctx context.Context, stream backends.Resource, args []any) error {
	switch routed, err := b.run(ctx, sendScript, target{stream: stream}, args...).Bool(); {
	case err != nil || routed:
		return err
	case b.lost(stream):
		return errors.New("redis has lost the topic's groups, which are being made again")
	}
	return fmt.Errorf("%w: redis: stream %q has no consumer group", backends.ErrUnroutable, stream.Name)
}
