apiVersion: v2
name: atoll-hub
description: An Atoll hub with its own broker.
version: 0.1.0
appVersion: 0.1.0
