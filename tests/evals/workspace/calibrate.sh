#!/bin/sh
echo "offset: $((17 * 23))"
