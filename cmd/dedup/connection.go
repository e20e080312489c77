package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"example.com/kafka-dedup/internal/config"
	"example.com/kafka-dedup/internal/kafka/confluent"
)

const (
	settingsOption   = "X"
	propertiesOption = "client-properties"
)

// readConnection returns the brokers and librdkafka's settings. --brokers and
// -X override the properties file.
func readConnection(v *values) (brokers string, settings map[string]string) {
	settings = map[string]string{}
	var ignored []string
	for _, property := range parsed(v, propertiesOption, readProperties) {
		switch name := confluent.SettingName(property.Name); {
		case name == "bootstrap.servers":
			// Java escapes the colons when it saves a file.
			brokers = expanded(v, propertiesOption, name, strings.ReplaceAll(property.Value, `\:`, ":"))
		case confluent.ForOtherClients(name):
			ignored = append(ignored, name)
		default:
			settings[name] = expanded(v, propertiesOption, name, property.Value)
		}
	}
	if len(ignored) > 0 {
		v.remark(slog.LevelInfo, "ignoring settings that are meant for other clients",
			slog.String("file", v.text(propertiesOption)), slog.String("settings", strings.Join(ignored, ",")))
	}
	given := map[string]string{}
	for _, text := range v.StringSlice(settingsOption) {
		property, err := parseSetting(text)
		v.fail(settingsOption, err)
		if earlier, again := given[property.Name]; again && earlier != property.Value {
			v.remark(slog.LevelWarn, repeatRemark, slog.String("flag", dashed(settingsOption)+" "+property.Name))
		}
		given[property.Name] = property.Value
		settings[property.Name] = expanded(v, settingsOption, property.Name, property.Value)
	}
	return cmp.Or(v.text("brokers"), brokers), settings
}

func readProperties(path string) ([]config.Property, error) {
	text, err := config.ReadText(path)
	if err != nil {
		return nil, err
	}
	properties, err := config.ParseProperties(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return properties, nil
}

func expanded(v *values, option, setting, value string) string {
	value, err := config.Expand(value)
	if err != nil {
		v.fail(option, fmt.Errorf("%s: %w", setting, err))
	}
	return value
}

func parseSetting(text string) (config.Property, error) {
	property, ok := config.ParseProperty(text)
	if !ok {
		// The text is not repeated, since it may be a secret.
		return property, errors.New("a setting is not KEY=VALUE; write it as in security.protocol=ssl")
	}
	property.Name = confluent.SettingName(property.Name)
	return property, nil
}

// weakerSettings returns those of weaker that stronger does not name. Unlike
// other lists, settings add up across the layers.
func weakerSettings(stronger, weaker []string) (kept []string, err error) {
	taken := map[string]bool{}
	for _, text := range stronger {
		property, _ := parseSetting(text) // readConnection reports the fault.
		taken[property.Name] = true
	}
	for _, text := range weaker {
		property, err := parseSetting(text)
		if err != nil {
			return nil, err
		}
		if !taken[property.Name] {
			kept = append(kept, text)
		}
	}
	return kept, nil
}
