"""What a front end that stays open needs beside the answers: previews, charts, a gallery and code to paste."""
