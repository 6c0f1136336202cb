"""Show the HTML report that an example writes, as the gallery shows its plots."""

import html
import shutil
from pathlib import Path


def show_reports(block, block_vars, gallery_conf):
    """Move new reports from beside the script to beside its page, and return the text for them."""
    text, folder = "", Path(block_vars["target_file"]).parent
    for report in sorted(Path(block_vars["src_file"]).parent.glob("*.html")):
        page = html.escape(report.read_text("utf-8"))
        frame = f'<iframe class="report" title="{report.name}" sandbox srcdoc="{page}"></iframe>'
        (folder / f"{report.stem}.frame").write_text(frame, "utf-8")
        shutil.move(report, folder / report.name)
        text += f"\n.. raw:: html\n   :file: {report.stem}.frame\n\n:download:`{report.name}`\n"
    return text
