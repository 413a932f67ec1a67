apiVersion: v2
name: bloomgate
description: A Bloom filter service with durable storage
type: application
version: 0.1.0
appVersion: "0.1.0"
