"""The HTML report: its verdicts, its advice, and the charts and pictures behind them."""
