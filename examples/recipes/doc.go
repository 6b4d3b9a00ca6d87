// Package recipes is the code of docs/recipes.md. Each file is one recipe, which you can copy.
// The SQL is for PostgreSQL and SQLite.
package recipes
