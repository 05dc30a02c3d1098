"""Speed and quality beside the peers. docs/performance.md has the method."""

OURS = "fastlrann"
