"""Where scans come from: the public set, a manifest, DIR-Lab and Learn2Reg; and how patients are split."""
