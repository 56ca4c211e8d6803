// Package yarn holds the scripts that put rmproxy beside an application master.
package yarn

import "embed"

// Scripts go into the archive's bin, beside the binary.
//
//go:embed java keep hook.bash
var Scripts embed.FS

// The name of the archive, and of the files in it that are not in bin.
const (
	Name       = "rmproxy.tgz"
	ConfigFile = "rmproxy.toml"
	OwnerFile  = "owner.pub"
)
