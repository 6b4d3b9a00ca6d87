// Package servers runs private RabbitMQ, MariaDB or MySQL, PostgreSQL and Redis
// servers on loopback, and links to them that fail on demand.
package servers
