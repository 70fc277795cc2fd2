name: "Release: notes"
