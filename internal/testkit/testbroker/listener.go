package testbroker

// AddListener gives a broker's settings a further plaintext listener, and returns
// the address that it binds. It tells its clients to connect to advertised, so
// they keep coming through a proxy there. Call it from Options.Configure.
func AddListener(settings map[string]string, name, advertised string) string {
	address := FreeAddress()
	settings["listeners"] += "," + name + "://" + address
	settings["advertised.listeners"] += "," + name + "://" + advertised
	settings["listener.security.protocol.map"] += "," + name + ":PLAINTEXT"
	return address
}
