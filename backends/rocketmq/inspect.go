package rocketmq

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/millrace-go/millrace/backends"
)

// Inspect reports the shortest retention and the oldest message among the topic's brokers.
func (b *backend) Inspect(ctx context.Context, sub backends.Subscription) (storage backends.Storage, _ error) {
	s, route, err := b.locate(ctx, sub, b.routes.get)
	if err != nil {
		return storage, err
	}
	var longest time.Duration
	for _, share := range route.reachable() {
		settings, err := b.client.BrokerConfig(ctx, share.Addr)
		if err != nil {
			return storage, fmt.Errorf("read the settings of broker %q: %w", share.Broker, err)
		}
		for _, risk := range risks(settings) {
			storage.Risks = append(storage.Risks, fmt.Sprintf("RocketMQ's broker %q %s.", share.Broker, risk))
		}
		if hours, err := strconv.Atoi(settings["fileReservedTime"]); err == nil {
			retention := max(time.Duration(hours)*time.Hour, time.Second) // zero would mean never
			storage.Retention = min(cmp.Or(storage.Retention, retention), retention)
		}
		delay, err := b.client.Delay(ctx, share.Addr, s.topic.Name, s.group.Name)
		if err != nil {
			return storage, err
		}
		longest = max(longest, delay)
	}
	if longest > 0 && storage.Retention > 0 {
		storage.Oldest = time.Now().Add(-longest)
	}
	return storage, nil
}

// risks says how a broker can lose a confirmed message.
func risks(settings map[string]string) (found []string) {
	if !waitsForReplica(settings) {
		if settings["flushDiskType"] == "ASYNC_FLUSH" {
			found = append(found, "confirms a message before it is on its disk or a replica, so a power cut can lose it: "+
				"set flushDiskType=SYNC_FLUSH, or brokerRole=SYNC_MASTER with inSyncReplicas=2")
		}
		if settings["enableControllerMode"] == "true" {
			found = append(found, "confirms a message before a replica has it, so a failover can lose it: set allAckInSyncStateSet=true and minInSyncReplicas=2")
		}
	}
	if settings["cleanFileForciblyEnable"] == "true" {
		found = append(found, "deletes unread messages when its disk is nearly full: set cleanFileForciblyEnable=false")
	}
	return found
}

// waitsForReplica does not go by the role alone: a SYNC_MASTER counts itself among its inSyncReplicas, which is 1 by default.
func waitsForReplica(settings map[string]string) bool {
	several := func(name string) bool {
		n, _ := strconv.Atoi(settings[name])
		return n >= 2
	}
	switch {
	case settings["enableDLegerCommitLog"] == "true":
		return true
	case settings["enableControllerMode"] == "true" && settings["allAckInSyncStateSet"] == "true", settings["enableAutoInSyncReplicas"] == "true" && several("inSyncReplicas"):
		return settings["brokerRole"] == "SYNC_MASTER" && several("minInSyncReplicas")
	}
	return settings["brokerRole"] == "SYNC_MASTER" && several("inSyncReplicas")
}
