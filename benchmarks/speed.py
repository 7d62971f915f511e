"""Times every feature through every interface: `make benchmark`, or `make benchmark PARTS="clips overlay"`."""

import sys

import agreement
import history
import interfaces
import learning
import library
import sheep

PARTS = {
    "clips": library.benchmark_clips,
    "profile": library.profile_clip,
    "cold-start": library.benchmark_cold_start,
    "overlay": library.benchmark_overlay,
    "growth": library.benchmark_scaling,
    "embedded": interfaces.benchmark_embedded,
    "deployed": interfaces.benchmark_deployed,
    "sqlite": history.benchmark_sqlite,
    "postgresql": history.benchmark_postgresql,
    "sqlite-herds": history.benchmark_sqlite_herds,
    "postgresql-herds": history.benchmark_postgresql_herds,
    "agreement": agreement.compare_runtimes,
    "heads": learning.benchmark_classifier,
    "training": learning.benchmark_training,
    "analysis": learning.benchmark_analysis,
    "sheep": sheep.compare_with_hog_baseline,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
