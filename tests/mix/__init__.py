"""A seeded random mix of clients, apps and events around one lull. See docs/testing.md.

    plan → client → lull → gateways → app        what is asked, and who answers
    site, events, hogs                           lull's set-up, and what befalls it
    oracle                                       what must hold
    crowd, run                                   all of them at once
"""
