// Package servers runs private RabbitMQ, Kafka, RocketMQ, NATS, MariaDB or MySQL, PostgreSQL
// and Redis servers on loopback, and links to them that fail on demand.
//
// Servers keep their durable settings, so one can be killed and started again on
// the same data and port. Their processes and files go when the program that
// started them ends, however it ends.
//
// MILLRACE_RABBITMQ, MILLRACE_MYSQLD, MILLRACE_POSTGRES, MILLRACE_REDIS and MILLRACE_NATS name a
// server's executable when it is not the system's.
//
// Kafka and RocketMQ run on the JDK on PATH, which must be version 17 or later. Maven
// fetches their jars once, into millrace/java in the user's cache directory. NATS is built
// from its source, once, into the same cache.
package servers
