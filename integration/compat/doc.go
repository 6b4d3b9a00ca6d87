// Package compat checks that today's code keeps working for users of the release.
//
// The files in testdata describe that release, and commit.txt names it. They include its source, so
// the checks need no Git history. Do not edit them: `make compat-baseline` writes them. It runs this
// package's tests inside the release, so those without a build tag may use only the release's API.
//
// `make compat` compares the exported API and the stored lists. `make integration` also runs
// the release and today's code side by side on one database.
package compat
