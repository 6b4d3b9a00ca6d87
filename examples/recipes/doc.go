// Package recipes has code for docs/publishing.md and docs/handlers.md. Each file is one recipe, which you can copy.
// The SQL is for PostgreSQL and SQLite.
package recipes
