"""The methods that learn vectors, as rounds of Spark stages."""
