"""A made-up data set in the form of ml-latest-small."""

import numpy as np

GENRES = ("Comedy", "Drama", "Horror", "Western")


def write_films(folder, users=20, films=120, ratings_each=25):
    """Each user rates one genre highly, the others low, and tags some films with their genre."""
    rng = np.random.default_rng(0)
    movies = ["movieId,title,genres"]
    movies += [f'{film},"Film, No. {film} ({1950 + film % 60})",{GENRES[film % 4]}' for film in range(films)]
    ratings, tags = ["userId,movieId,rating,timestamp"], ["userId,movieId,tag,timestamp"]
    for user in range(users):
        favourites = rng.choice(range(user % 2, films, 4), ratings_each - 10, replace=False)
        others = rng.choice([film for film in range(films) if film % 4 != user % 2], 10, replace=False)
        for film in (*favourites, *others):
            time = 1_500_000_000 + rng.integers(10**6)
            ratings.append(f"{user},{film},{4.5 if film in favourites else 2.0},{time}")
            if film in favourites[:5]:
                tags.append(f"{user},{film},good {GENRES[film % 4]},{time}")
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in {"movies": movies, "ratings": ratings, "tags": tags}.items():
        (folder / f"{name}.csv").write_text("\r\n".join(lines) + "\r\n", encoding="utf-8")
    return folder
