//go:build integration

package drain_test

import (
	"context"
	"fmt"

	wsql "github.com/ThreeDotsLabs/watermill-sql/v3/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace-go/millrace/outbox/drain"
)

func ExampleRun() {
	ctx := context.Background()
	db, box, closeDB := openOldShop(ctx) // its forwarder's table has orders 41 and 42, and 41 has been shipped
	defer closeDB()

	result, err := drain.Run(ctx, db, box, drain.Config{
		Schema:  wsql.DefaultMySQLSchema{},
		Offsets: wsql.DefaultMySQLOffsetsAdapter{},
		Done: func(ctx context.Context, _ string, msg *message.Message) (shipped bool, err error) {
			err = db.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM shipments WHERE id = ?)", msg.UUID).Scan(&shipped)
			return shipped, err
		},
	})
	check(err)
	fmt.Println("moved:", result.Moved, "done before:", result.Done, "bad:", len(result.Bad))
	// Output: moved: 1 done before: 1 bad: 0
}
