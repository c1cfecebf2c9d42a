"""From downloads, reports and images to a DATA folder."""
